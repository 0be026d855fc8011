// A key for each of a campaign's labels that cannot be mistaken for another label.
const SUGGESTS_A_DIGIT = /^[-+.]?\d|(?<!\d)\d(?!\d)/;

function keysFor(texts) {
  if (texts.every((text) => /^[a-z\d]$/.test(text)) && new Set(texts).size === texts.length) return texts;
  if (!texts.some((text) => SUGGESTS_A_DIGIT.test(text))) return [..."123456789"];
  const initials = texts.map((text) => /[a-z]/.exec(text)?.[0]);
  return [..."abcdefghjkmnpqrtvwxyz"].filter((letter) => !initials.includes(letter));
}

export function arrange(labels) {
  const texts = labels.map((label) => String(label).toLowerCase());
  const keys = keysFor(texts);
  const [skip, undo] = texts.includes("s") || texts.includes("u") ? ["ArrowRight", "ArrowLeft"] : ["s", "u"];
  return { choices: labels.map((label, place) => ({ label, key: keys[place] })), skip, undo };
}
