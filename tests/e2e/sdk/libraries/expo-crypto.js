export function getRandomValues(bytes) {
  return crypto.getRandomValues(bytes);
}
