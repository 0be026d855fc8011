// The order of a campaign's labels, and a key for each that cannot be mistaken for another label.
const NUMBER = /(?:(?<!\w)-)?\d*\.?\d+/;
const SUGGESTS_A_DIGIT = /^[-+.]?\d|(?<!\d)\d(?!\d)/;

// Labels with a number go by it. The others follow, in the campaign's order.
function inOrder(labels) {
  const rank = (label) => Number(NUMBER.exec(label)?.[0] ?? Number.MAX_VALUE);
  return [...labels].sort((one, other) => rank(one) - rank(other));
}

function keysFor(texts) {
  if (texts.every((text) => /^[a-z\d]$/.test(text)) && new Set(texts).size === texts.length) return texts;
  if (!texts.some((text) => SUGGESTS_A_DIGIT.test(text))) return [..."123456789"];
  const initials = texts.map((text) => /[a-z]/.exec(text)?.[0]);
  return [..."abcdefghjkmnpqrtvwxyz"].filter((letter) => !initials.includes(letter));
}

export function arrange(labels) {
  const ordered = inOrder(labels);
  const texts = ordered.map((label) => String(label).toLowerCase());
  const keys = keysFor(texts);
  const [skip, undo] = texts.includes("s") || texts.includes("u") ? ["ArrowRight", "ArrowLeft"] : ["s", "u"];
  return { choices: ordered.map((label, place) => ({ label, key: keys[place] })), skip, undo };
}
