export { Fanfare } from "./client.js";
export { FanfareError } from "./error.js";
