// Sizes and durations from the environment. Each has a ceiling, so that a slip of the finger is not a day's load.

/**
 * @param {string} variable
 * @param {number} usual
 * @param {number} most
 */
function size(variable, usual, most) {
  const value = Number(__ENV[variable] || usual);
  if (!Number.isInteger(value) || value < 1 || value > most) {
    throw new Error(`${variable} must be a whole number from 1 to ${most}`);
  }
  return value;
}

/** Requests a second. */
export const RATE = size("LOAD_RATE", 100, 10_000);
/** The length of each phase. */
export const SECONDS = size("LOAD_SECONDS", 20, 600);
/** How many users the one-user sends are spread over. */
export const USERS = size("LOAD_USERS", 1000, 1_000_000);
/** The large broadcast's recipients. */
export const AUDIENCE = size("LOAD_AUDIENCE", 100_000, 1_000_000);
