// Unpacks the page's content, and draws it.

function unpacked(key, value) {
  if (typeof value?.float32 !== "string") return value;
  const bytes = Uint8Array.from(atob(value.float32), (letter) => letter.charCodeAt(0));
  return Array.from(new Float32Array(bytes.buffer), (x) => value.offset + value.scale * x);
}

const PAGES = {
  fit: fitPage,
  scan: scanPage,
  profile: profilePage,
  prediction: predictionPage,
  calibration: calibrationPage,
  comparison: comparisonPage,
};
const pageContent = JSON.parse(document.getElementById("content").textContent, unpacked);
PAGES[pageContent.kind](pageContent);
