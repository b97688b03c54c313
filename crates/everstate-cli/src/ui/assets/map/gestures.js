// Dragging, pinching, the wheel and the keys.

/** How far a press can move and still be a click, in pixels. */
const SLOP = 4;

const STEP = 120;

const KEYS = new Map([
  ["ArrowLeft", (camera) => camera.pan(-STEP, 0)],
  ["ArrowRight", (camera) => camera.pan(STEP, 0)],
  ["ArrowUp", (camera) => camera.pan(0, -STEP)],
  ["ArrowDown", (camera) => camera.pan(0, STEP)],
  ["+", (camera) => camera.zoom(1.6)],
  ["=", (camera) => camera.zoom(1.6)],
  ["-", (camera) => camera.zoom(1 / 1.6)],
]);

/** Gives whether the key is one of the camera's. */
export function steer(camera, key) {
  KEYS.get(key)?.(camera);
  return KEYS.has(key);
}

/** `onHover` gets a pixel, or null when the pointer has left. */
export function listen(canvas, camera, { onMove, onHover, onClick }) {
  const pressed = new Map();
  let travel = 0;
  const pixel = (event) => [event.offsetX, event.offsetY];

  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    travel = pressed.size ? Infinity : 0;
    pressed.set(event.pointerId, pixel(event));
  };

  canvas.onpointermove = (event) => {
    const [from, to] = [pressed.get(event.pointerId), pixel(event)];
    if (!from) return onHover(to);
    travel += Math.hypot(to[0] - from[0], to[1] - from[1]);
    pressed.set(event.pointerId, to);
    if (travel <= SLOP) return;
    const other = [...pressed].find(([id]) => id !== event.pointerId)?.[1];
    const reach = ([x, y]) => Math.hypot(x - other[0], y - other[1]) || 1;
    if (other) camera.zoom(reach(to) / reach(from), other);
    else camera.pan(from[0] - to[0], from[1] - to[1]);
    camera.jump();
    onMove();
  };

  canvas.onpointerup = (event) => pressed.delete(event.pointerId) && travel <= SLOP && onClick(pixel(event));
  canvas.onpointercancel = (event) => pressed.delete(event.pointerId);
  canvas.onpointerleave = () => onHover(null);

  const onWheel = (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1);
    camera.zoom(Math.exp(-Math.max(-300, Math.min(300, pixels)) / 350), pixel(event));
    onMove();
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}
