import { scrub } from "./environment.ts";

scrub(process.env);
