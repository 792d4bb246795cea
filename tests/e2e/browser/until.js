import { setTimeout } from "node:timers/promises";

/** Answers the first truthy result, for a condition that no event announces. */
export async function until(check, deadlineMs = 30_000) {
  for (const end = Date.now() + deadlineMs; Date.now() < end; await setTimeout(50)) {
    const result = await check();
    if (result) return result;
  }
  throw new Error(`this never held: ${check}`);
}
