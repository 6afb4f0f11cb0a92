// Talks to the daemon.

export class Refusal extends Error {
  /**
   * @param {number} status 0 if the daemon did not answer
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** The token is kept only as long as the tab. */
export const token = {
  get: () => sessionStorage.getItem("lifeboat-token"),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem("lifeboat-token", value),
};

/**
 * @template T
 * @param {string} path
 * @returns {Promise<T>}
 */
export async function call(path, method = "GET") {
  const headers = new Headers();
  if (token.get()) headers.set("Authorization", `Bearer ${token.get()}`);
  const response = await fetch(`api/v1/${path}`, { method, headers, signal: AbortSignal.timeout(15000) }).catch(() => {
    throw new Refusal(0, "The daemon does not answer.");
  });
  const body = await response.json().catch(() => {
    throw new Refusal(response.status, `The answer was not JSON (status ${response.status}).`);
  });
  if (!response.ok) throw new Refusal(response.status, body.error);
  return body;
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
