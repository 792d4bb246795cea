// What went wrong with a call, or with something that was typed.

export class Problem extends Error {
  /**
   * @param {string} detail
   * @param {{ field?: string, code?: string, status?: number }} [about] `field` is the member or the field at fault.
   */
  constructor(detail, { field, code, status } = {}) {
    super(detail);
    this.field = field;
    this.code = code;
    this.status = status;
  }
}

/** @param {unknown} error @param {string} code */
export function hasCode(error, code) {
  return error instanceof Problem && error.code === code;
}

/** Whether a change may have been made although its call failed. @param {unknown} error */
export function mayHaveArrived(error) {
  return error instanceof Problem && (error.code === "no_answer" || (error.status ?? 0) >= 500);
}

/** Whether the same call may succeed later. @param {unknown} error */
export function isPassing(error) {
  return mayHaveArrived(error) || (error instanceof Problem && error.status === 429);
}

/** Whether the page was left, or a newer call took this one's place. @param {unknown} error */
export function isAbort(error) {
  return error instanceof DOMException && error.name === "AbortError";
}
