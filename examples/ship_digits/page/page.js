const [canvas, clear, choice, digit, chances, status] = ["canvas", "button", "select", "#digit", "#chances", "#status"].map(
  (selector) => document.querySelector(selector),
);
const pen = canvas.getContext("2d", { willReadFrequently: true });
Object.assign(pen, { strokeStyle: "white", lineWidth: 22, lineCap: "round", lineJoin: "round" });
const bars = Array.from({ length: 10 }, (_, n) => {
  const [label, bar] = ["label", "progress"].map((tag) => document.createElement(tag));
  label.append(n, bar);
  chances.append(label);
  return Object.assign(bar, { value: 0 });
});
let model, latest;

/** Each pixel that has ink, as [x, y, amount]. */
function inkOf(context) {
  const { data, width } = context.getImageData(0, 0, context.canvas.width, context.canvas.height);
  const ink = [];
  for (let n = 0; 4 * n < data.length; n++) {
    if (data[4 * n + 3]) ink.push([n % width, Math.floor(n / width), data[4 * n + 3] / 255]);
  }
  return ink;
}

/** The drawing as MNIST has its digits: 20 pixels large, with its centre of mass in the middle of 28. */
function picture(ink) {
  const total = ink.reduce((sum, [, , amount]) => sum + amount, 0);
  const [x, y] = [0, 1].map((axis) => ink.reduce((sum, pixel) => sum + pixel[axis] * pixel[2], 0) / total);
  const extent = (axis) => new Set(ink.map((pixel) => pixel[axis])).size;
  const scale = 20 / Math.max(extent(0), extent(1));
  const small = new OffscreenCanvas(28, 28).getContext("2d");
  small.imageSmoothingQuality = "high";
  small.drawImage(canvas, 14 - x * scale, 14 - y * scale, canvas.width * scale, canvas.height * scale);
  const pixels = new Float32Array(28 * 28);
  for (const [column, row, amount] of inkOf(small)) pixels[28 * row + column] = amount;
  return pixels;
}

async function read() {
  const ink = inkOf(pen), turn = (latest = Symbol());
  const [odds] = model && ink.length ? await model.run(picture(ink)) : [[]];
  if (turn !== latest) return;
  bars.forEach((bar, n) => (bar.value = odds[n] ?? 0));
  digit.value = odds.length ? odds.indexOf(Math.max(...odds)) : "";
}

async function load() {
  choice.disabled = true;
  model?.dispose();
  model = null;
  try {
    model = await (await import(`./${choice.value}/model.mjs`)).load();
    status.textContent = `Running on ${choice.selectedOptions[0].text}.`;
  } catch (error) {
    status.textContent = error.message;
  }
  choice.disabled = false;
  await read();
}

function draw(event) {
  if (!canvas.hasPointerCapture(event.pointerId)) return;
  pen.lineTo(event.offsetX, event.offsetY);
  pen.stroke();
}

canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  pen.beginPath();
  pen.moveTo(event.offsetX, event.offsetY);
  draw(event);
};
canvas.onpointermove = draw;
canvas.onpointerup = read;
clear.onclick = () => {
  pen.clearRect(0, 0, canvas.width, canvas.height);
  read();
};
choice.onchange = load;
await load();
