/** The bundler puts the file's text here. */
declare module "*.proto" {
  const text: string;
  export default text;
}
