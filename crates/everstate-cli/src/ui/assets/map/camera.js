// Which part of the plane is on the screen. On the plane, `x` goes right and `y` goes down.

/** The world's axes that go across and down, and the sign of the second. */
export const PLANES = { xz: [0, 2, 1], xy: [0, 1, -1], zy: [2, 1, -1] };

export function project(plane, at) {
  const [across, down, sign] = PLANES[plane];
  return [at[across], sign * at[down]];
}

const clampScale = (scale) => Math.min(1e36, Math.max(1e-4, scale));

/** The time in which a move covers two thirds of what is left, in milliseconds. */
const EASING = matchMedia("(prefers-reduced-motion: reduce)").matches ? 1 : 60;

export class Camera {
  width = 1;
  height = 1;
  /** The point in the middle, and the units in a pixel. */
  now = { x: 0, y: 0, scale: 1 };
  goal = this.now;

  toScreen([x, y]) {
    const { now } = this;
    return [(x - now.x) / now.scale + this.width / 2, (y - now.y) / now.scale + this.height / 2];
  }

  toPlane([x, y], { x: midX, y: midY, scale } = this.now) {
    return [midX + (x - this.width / 2) * scale, midY + (y - this.height / 2) * scale];
  }

  aim(x, y, scale) {
    this.goal = { x, y, scale: clampScale(scale) };
  }

  /** Skips the rest of a move. */
  jump() {
    this.now = this.goal;
  }

  pan(right, down) {
    const { x, y, scale } = this.goal;
    this.aim(x + right * scale, y + down * scale, scale);
  }

  /** The point under `pixel` stays where it is. */
  zoom(factor, pixel = [this.width / 2, this.height / 2]) {
    const [x, y] = this.toPlane(pixel, this.goal);
    const scale = clampScale(this.goal.scale / factor);
    this.aim(x - (pixel[0] - this.width / 2) * scale, y - (pixel[1] - this.height / 2) * scale, scale);
  }

  fit([[x0, y0], [x1, y1]]) {
    const scale = 1.1 * Math.max(Math.abs(x1 - x0) / this.width, Math.abs(y1 - y0) / this.height);
    this.aim((x0 + x1) / 2, (y0 + y1) / 2, scale || 0.1);
  }

  /** Gives whether it is still moving. */
  advance(milliseconds) {
    const { now, goal } = this;
    const isThere = Math.hypot(goal.x - now.x, goal.y - now.y) < goal.scale / 2 && Math.abs(now.scale / goal.scale - 1) < 0.002;
    const step = (name) => goal[name] + (now[name] - goal[name]) * Math.exp(-milliseconds / EASING);
    this.now = isThere ? goal : { x: step("x"), y: step("y"), scale: step("scale") };
    return !isThere;
  }

  /** The cells to ask for: where it is heading, with a margin to pan into. They lie on a lattice, so a pan does not shimmer. */
  cells() {
    const { x, y, scale } = this.goal;
    const [width, height] = [this.width * 1.3, this.height * 1.3];
    const pixels = Math.max(2, Math.ceil(Math.max(width, height) / 2000));
    const [cell, columns, rows] = [scale * pixels, Math.ceil(width / pixels), Math.ceil(height / pixels)];
    return { left: Math.round(x / cell - columns / 2) * cell, top: Math.round(y / cell - rows / 2) * cell, cell, columns, rows };
  }
}
