import { KeyObject, webcrypto } from "node:crypto";
import * as x509 from "@peculiar/x509";
import { HOUR } from "../../runtime/time.ts";
import { API_SERVICE_ADDRESS } from "./arguments.ts";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const provider = webcrypto as Crypto;

const newKeys = (): Promise<CryptoKeyPair> =>
  provider.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);

const pemOf = (key: CryptoKey): string =>
  KeyObject.from(key as webcrypto.CryptoKey)
    .export({ type: "sec1", format: "pem" })
    .toString();

/** All in PEM. The authority's own key is thrown away, so it can vouch for nothing else. */
export async function makeCertificates(): Promise<Record<"ca" | "cert" | "key" | "signingKey", string>> {
  const [authority, server, signing] = await Promise.all([newKeys(), newKeys(), newKeys()]);
  const common = {
    issuer: "CN=nodetide sandbox",
    notBefore: new Date(Date.now() - 24 * HOUR),
    notAfter: new Date(Date.now() + 365 * 24 * HOUR),
    signingAlgorithm: ALGORITHM,
    signingKey: authority.privateKey,
  };
  const issue = async (
    subject: string,
    keys: CryptoKeyPair,
    extensions: x509.Extension[],
  ): Promise<string> => {
    const params = { ...common, subject, publicKey: keys.publicKey, extensions };
    return `${(await x509.X509CertificateGenerator.create(params, provider)).toString("pem")}\n`;
  };
  return {
    ca: await issue(common.issuer, authority, [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ]),
    cert: await issue("CN=kube-apiserver", server, [
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.SubjectAlternativeNameExtension([
        { type: "ip", value: "127.0.0.1" },
        { type: "dns", value: "localhost" },
        // As a pod knows it.
        { type: "ip", value: API_SERVICE_ADDRESS },
        { type: "dns", value: "kubernetes.default.svc" },
      ]),
    ]),
    key: pemOf(server.privateKey),
    signingKey: pemOf(signing.privateKey),
  };
}
