// Asks the server for one view after another, and keeps the grid in step with its cameras.

import { fetchView } from "./api.js";
import { write } from "./messages.js";
import { Tile } from "./tile.js";

const RETRY = 1000; // ms
const NARROWEST_TILE = 300; // CSS pixels
const TILE_CHROME = 100; // CSS pixels of a tile's height that are not picture

const grid = document.querySelector("#cameras");
const summary = document.querySelector("#summary");
const layers = { masks: true, tags: true, trails: true };
let tiles = new Map();
let enlarged = null;

function arrange() {
  const only = tiles.size === 1 ? [...tiles.keys()][0] : enlarged;
  for (const [name, tile] of tiles) {
    tile.place({ large: name === only, hidden: only !== null && name !== only });
  }
  grid.classList.toggle("single", only !== null);
  grid.style.setProperty("--columns", only === null ? bestColumns() : 1);
}

// The count that shows every camera at once at the largest size; too many for that, and it scrolls.
function bestColumns() {
  const most = Math.max(1, Math.min(tiles.size, Math.floor(grid.clientWidth / NARROWEST_TILE)));
  const pictureWidth = (columns) => {
    const height = grid.clientHeight / Math.ceil(tiles.size / columns) - TILE_CHROME;
    return Math.min(grid.clientWidth / columns, 1.5 * height);
  };
  const counts = Array.from({ length: most }, (_, index) => most - index);
  return counts.reduce((best, count) => (pictureWidth(count) > pictureWidth(best) ? count : best));
}

function toggleEnlarged(name) {
  enlarged = enlarged === name ? null : name;
  arrange();
}

function showCameras(cameras) {
  const names = cameras.map(({ name }) => name);
  if (JSON.stringify(names) !== JSON.stringify([...tiles.keys()])) {
    tiles = new Map(names.map((name) => [name, new Tile(name, layers, () => toggleEnlarged(name))]));
    grid.replaceChildren(...[...tiles.values()].map(({ element }) => element));
    enlarged = null;
    arrange();
  }
  for (const camera of cameras) tiles.get(camera.name).report(camera);
  const live = cameras.filter(({ state }) => state === "live").length;
  const noun = cameras.length === 1 ? "camera" : "cameras";
  write(summary, `${live} of ${cameras.length} ${noun} live`);
}

function showOffline(message) {
  write(document.querySelector("#offline"), message);
  document.body.classList.toggle("offline", Boolean(message));
  if (message) write(summary, "Not connected");
}

async function watch() {
  for (;;) {
    // A hidden tab gets no animation frames, and so asks for nothing.
    await new Promise(requestAnimationFrame);
    try {
      const inSight = [...tiles.values()].filter((tile) => tile.isInSight);
      const wishes = inSight.map(({ name, screen }) => [name, screen.wish]);
      const view = await fetchView(tiles.size ? wishes : null);
      showOffline("");
      showCameras(view.cameras);
      for (const picture of view.pictures) tiles.get(picture.camera).show(picture);
    } catch (error) {
      showOffline(
        error.status === 401
          ? "The token is no longer valid. Open the address that masktrail printed when it started."
          : "masktrail does not answer: the run may have ended. Trying again…",
      );
      await new Promise((resolve) => setTimeout(resolve, RETRY));
    }
  }
}

for (const button of document.querySelectorAll("#layers button")) {
  button.addEventListener("click", () => {
    button.ariaPressed = layers[button.dataset.layer] = !layers[button.dataset.layer];
    for (const { screen } of tiles.values()) screen.draw();
  });
}
addEventListener("keydown", ({ key }) => {
  if (key !== "Escape" || [...tiles.values()].some(({ screen }) => screen.cancel())) return;
  toggleEnlarged(enlarged);
});
addEventListener("resize", arrange);
watch();
