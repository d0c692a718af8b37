// Draws on a context whose units are the frame's pixels. `dot` is about a CSS pixel in those units.

const TINT = 0.42;
const INK = "#101317";

export function maskPath({ outlines, box: [x1, y1, x2, y2] }) {
  const path = new Path2D();
  if (!outlines.length) path.rect(x1, y1, x2 - x1, y2 - y1);
  for (const points of outlines) {
    // Outlines run through the middles of pixels.
    path.moveTo(points[0] + 0.5, points[1] + 0.5);
    for (let i = 2; i < points.length; i += 2) path.lineTo(points[i] + 0.5, points[i + 1] + 0.5);
    path.closePath();
  }
  return path;
}

export function drawMask(context, object, dot, pointedAt) {
  context.fillStyle = object.colour;
  context.globalAlpha = object.outlines.length ? TINT : TINT / 3;
  context.fill(object.path, "evenodd");
  context.globalAlpha = 1;
  context.strokeStyle = pointedAt ? "white" : object.colour;
  context.lineWidth = (pointedAt ? 2.5 : 1.25) * dot;
  context.stroke(object.path);
}

export function drawTrail(context, object, points, dot) {
  const smooth = points.map((_, i) => {
    const near = points.slice(Math.max(i - 1, 0), i + 2);
    const mean = (axis) => near.reduce((sum, point) => sum + point[axis], 0) / near.length;
    return [mean("x"), mean("y")];
  });
  context.strokeStyle = object.colour;
  context.lineWidth = 2.25 * dot;
  context.globalAlpha = 0.35;
  // Ever shorter strokes add up, so the trail fades with age.
  for (const from of [0, 0.25, 0.5, 0.75]) {
    context.beginPath();
    for (const [x, y] of smooth.slice(from * smooth.length)) context.lineTo(x, y);
    context.stroke();
  }
  context.globalAlpha = 1;
}

export function drawTag(context, object, dot, pointedAt, [frameWidth]) {
  const name = `${object.label.slice(0, 32)} ${object.id}`;
  const text = pointedAt ? `Drop ${name}` : object.plain ? `${object.id}` : name;
  context.save();
  context.scale(dot, dot);
  context.font = `600 11px ${getComputedStyle(context.canvas).fontFamily}`;
  const [width, height] = [context.measureText(text).width + 11, 16];
  const [x1, y1, x2] = object.box.map((side) => side / dot);
  const left = Math.max(0, Math.min((x1 + x2 - width) / 2, frameWidth / dot - width));
  const top = Math.max(0, y1 - height - 3);
  context.fillStyle = pointedAt ? "white" : object.colour;
  context.beginPath();
  context.roundRect(left, top, width, height, height / 2);
  context.fill();
  context.fillStyle = INK;
  context.textAlign = "center";
  context.fillText(text, left + width / 2, top + 12);
  context.restore();
}

export function drawSelection(context, [x1, y1, x2, y2], dot) {
  context.fillStyle = "#ffffff22";
  context.fillRect(x1, y1, x2 - x1, y2 - y1);
  for (const [colour, width] of [[INK, 3.5], ["white", 1.5]]) {
    context.strokeStyle = colour;
    context.lineWidth = width * dot;
    context.strokeRect(x1, y1, x2 - x1, y2 - y1);
  }
}
