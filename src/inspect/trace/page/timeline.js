// The timeline: a row of turns, a row of phases, and the callbacks below them.

const AXIS_HEIGHT = 18;
const ROW_HEIGHT = 26;

/** The position of the first span in `row` that ends after `x`.
 * @param {Span[]} row @param {number} x @returns {number} */
function firstAfter(row, x) {
  return firstWhere(row, (span) => span.right > x);
}

class Timeline {
  /** @type {Loop | undefined} */
  loop;
  /** @type {Span | undefined} */
  chosen;
  left = 0;
  width = 1;

  /** @param {HTMLCanvasElement} canvas
   * @param {(span: Span) => void} onClick @param {(span: Span) => void} onHover */
  constructor(canvas, onClick, onHover) {
    this.canvas = canvas;
    let dragged = 0;
    canvas.onwheel = (event) => {
      event.preventDefault();
      const [anchor, factor] = [this.xAt(event.offsetX), Math.exp(event.deltaY / 300)];
      const width = Math.max(this.width * factor, 0.5);
      const sideways = (event.deltaX * width) / canvas.clientWidth;
      this.show(anchor - ((anchor - this.left) * width) / this.width + sideways, width);
    };
    canvas.onpointerdown = (event) => {
      dragged = 0;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const span = this.spanAt(event);
      if (span) onHover(span);
      if (!event.buttons) return;
      dragged += Math.abs(event.movementX);
      this.show(this.xAt(-event.movementX), this.width);
    };
    canvas.onclick = (event) => {
      const span = this.spanAt(event);
      if (span && dragged < 4) onClick(span);
    };
    window.addEventListener('resize', () => this.draw());
    window.matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.draw());
  }

  /** @param {number} left @param {number} width */
  show(left, width) {
    const whole = this.loop?.width || 1;
    this.width = Math.min(width, whole);
    this.left = Math.max(0, Math.min(left, whole - this.width));
    this.draw();
  }

  /** Shows another loop, or the same one drawn anew, and keeps the zoom and the moment in the middle.
   * @param {Loop} loop */
  switchTo(loop) {
    const old = this.loop;
    [this.loop, this.chosen] = [loop, undefined];
    if (!old || this.width >= old.width) return this.show(0, Infinity);
    const middle = convert(loop, 'time', convert(old, 'x', this.left + this.width / 2));
    this.show(middle - this.width / 2, this.width);
  }

  /** @param {Span} span */
  zoomTo(span) {
    const width = span.right - span.left;
    this.show(span.left - width / 10, width * 1.2);
  }

  /** Marks `span`, and moves only if it is out of sight. @param {Span} span */
  choose(span) {
    this.chosen = span;
    const visible = span.right > this.left && span.left < this.left + this.width;
    this.show(visible ? this.left : span.left - this.width / 4, this.width);
  }

  /** @param {number} pixel */
  xAt(pixel) {
    return this.left + (pixel * this.width) / this.canvas.clientWidth;
  }

  /** @param {MouseEvent} event @returns {Span | undefined} */
  spanAt({ offsetX, offsetY }) {
    const row = this.loop?.rows[Math.floor((offsetY - AXIS_HEIGHT) / ROW_HEIGHT)] ?? [];
    const span = row[firstAfter(row, this.xAt(offsetX))] ?? row.at(-1);
    return span && span.left <= this.xAt(offsetX + 2) && span.right >= this.xAt(offsetX - 2) ? span : undefined;
  }

  /** Its left, top, width and height in pixels, cut to a little more than the canvas.
   * @param {Span} span @param {number} pixels @returns {[number, number, number, number]} */
  box(span, pixels) {
    const [left, right] = [span.left, span.right].map((x) =>
      Math.max(-9, Math.min(pixels + 9, ((x - this.left) * pixels) / this.width)));
    return [left, AXIS_HEIGHT + span.depth * ROW_HEIGHT, Math.max(1, right - left - 0.5), ROW_HEIGHT - 2];
  }

  draw() {
    const { canvas, loop, chosen } = this;
    const pen = canvas.getContext('2d');
    if (!loop || !pen) return;
    const [pixels, height] = [canvas.clientWidth, AXIS_HEIGHT + loop.rows.length * ROW_HEIGHT + 14];
    canvas.style.height = `${height}px`;
    [canvas.width, canvas.height] = [pixels * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = '12px system-ui, sans-serif';
    loop.rows.forEach((row) => this.drawRow(pen, row, pixels));

    pen.fillStyle = pen.strokeStyle = getComputedStyle(canvas).color;
    this.drawAxis(pen, loop, pixels);
    if (!chosen) return;
    const [x, y, width, tall] = this.box(chosen, pixels);
    pen.lineWidth = 2;
    pen.strokeRect(x, y, width, tall);
    const scheduler = chosen.details.scheduled_by;
    const cause = scheduler?.tid === chosen.loop ? loop.byId.get(scheduler.id) : undefined;
    if (cause && cause !== chosen.parent) {
      const [fromX, fromY, fromWidth] = this.box(cause, pixels);
      const [from, to] = [fromX + fromWidth / 2, x + width / 2];
      pen.lineWidth = 1;
      pen.setLineDash([4, 3]);
      pen.moveTo(from, fromY + tall);
      pen.bezierCurveTo(from, height, to, height, to, y + tall);
      pen.stroke();
    }
  }

  /** @param {CanvasRenderingContext2D} pen @param {Span[]} row @param {number} pixels */
  drawRow(pen, row, pixels) {
    const pixel = this.width / pixels;
    let at = firstAfter(row, this.left);
    while (at < row.length && row[at].left < this.left + this.width) {
      const span = row[at];
      const [x, y, width, height] = this.box(span, pixels);
      pen.fillStyle = colourOf(span);
      pen.fillRect(x, y, width, height);
      const isTimed = span.finished && (span.kind === 'sleep' || (span.name === 'script' && span.kind === 'callback'));
      const label = (span.panicked ? 'panic in ' : '') + span.name + (isTimed ? ` ${duration(span.end - span.start)}` : '');
      const [start, letters] = [Math.max(x, 0) + 3, Math.floor((width + Math.min(x, 0) - 4) / 6.8)];
      if (letters >= 3) {
        pen.fillStyle = '#111';
        pen.fillText(label.length > letters ? `${label.slice(0, letters - 1)}…` : label, start, y + 16, x + width - start);
      }
      // Whatever else falls on the same pixel is skipped, so a draw costs the same for any trace.
      at = Math.max(at + 1, firstAfter(row, span.left + pixel));
    }
  }

  /** Shortened waits make time uneven, so the marks stand at even distances and each says its time.
   * @param {CanvasRenderingContext2D} pen @param {Loop} loop @param {number} pixels */
  drawAxis(pen, loop, pixels) {
    for (let x = 0; x < pixels - 90; x += 130) {
      pen.fillRect(x, 4, 1, AXIS_HEIGHT - 4);
      pen.fillText(`${(convert(loop, 'x', this.xAt(x)) / 1000).toFixed(3)} ms`, x + 4, 13);
    }
  }
}
