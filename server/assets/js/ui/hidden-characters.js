// Marks invisible characters and bidirectional control characters.

const HIDDEN_CHARACTER = String.raw`[\p{Cc}\p{Cf}\p{Cs}\p{Co}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc]`;
const EMOJI = String.raw`\p{Extended_Pictographic}`;
/** ASCII whitespace, and variation selectors and joiners inside an emoji sequence. */
const ALLOWED_SEQUENCE = String.raw`[ \t\n]|\r\n|(?<=${EMOJI})\ufe0f|(?<=${EMOJI}[\ufe0f\p{Emoji_Modifier}]?)\u200d${EMOJI}`;
const HIDDEN_SEQUENCE = new RegExp(`((?:(?!${ALLOWED_SEQUENCE})${HIDDEN_CHARACTER}){1,1000})`, "u");
const MAX_LISTED_CODE_POINTS = 3;

export const hasHiddenCharacters = (text) => HIDDEN_SEQUENCE.test(text);

/** Splits `text` into strings and `<mark>` elements. */
export function markHiddenCharacters(text) {
  return text.split(HIDDEN_SEQUENCE).map((part, index) => (index % 2 ? renderMarker(part) : part));
}

/** The plain-text variant, for contexts that allow no elements, such as `document.title`. */
export function escapeHiddenCharacters(text) {
  const parts = text.split(HIDDEN_SEQUENCE);
  return parts.map((part, index) => (index % 2 ? `[${formatCodePoints(part)}]` : part)).join("");
}

function formatCodePoints(sequence) {
  const codePoints = Array.from(sequence, (character) => character.codePointAt(0));
  const names = codePoints
    .slice(0, MAX_LISTED_CODE_POINTS)
    .map((codePoint) => `U+${codePoint.toString(16).toUpperCase().padStart(4, "0")}`);
  const omittedCount = codePoints.length - names.length;
  return names.join(" ") + (omittedCount ? ` and ${omittedCount} more` : "");
}

function renderMarker(sequence) {
  const node = document.createElement("mark");
  node.className = "hidden-character";
  node.title = "A character that is normally invisible, or that reorders text";
  node.textContent = formatCodePoints(sequence);
  return node;
}
