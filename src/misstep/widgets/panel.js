// Shows the HTML that panel.py draws, and reports what the user does with it.
//
//   data-region="name"    is filled with that region
//   data-action, -value   is reported on a click; on a form, when it is submitted; on a field, as it changes
//   data-key="x"          is clicked, or focused, by that key
//   data-sets='{...}'     on a radio button, gives other fields of its form these values
//   data-copy="selector"  copies that element's text
//   data-total            is a page of a long list, inside the element that scrolls it

const TYPING = "textarea, select, input:not([type=radio])";
const ROW_PX = 28; // .ms-line in waterfall.css

function render({ model, el }) {
  const root = document.createElement("div");
  root.className = "ms-panel";
  root.tabIndex = 0;
  root.dataset.region = "frame";
  root.dataset.lmSuppressShortcuts = "true"; // or JupyterLab takes "1" to mean "make this cell a heading"
  const hideStill = document.createElement("style");
  const still = `.${model.get("_still_class")}`;
  hideStill.textContent = `${still}, .jp-OutputArea-child:has(${still}):not(:has(.ms-panel)) { display: none; }`;
  el.append(root, hideStill);
  const painted = new WeakMap();
  let revealed, requested, typing;

  function send(action, value = null) {
    const form = root.querySelector("form.ms-label");
    const fields = form ? Object.fromEntries(new FormData(form)) : null;
    model.send({ action, value, fields, subject: root.firstElementChild.dataset.subject });
  }

  function paint() {
    const hadFocus = root.contains(document.activeElement);
    for (const [name, html] of Object.entries(model.get("_regions"))) {
      const slot = name === "frame" ? root : root.querySelector(`[data-region="${name}"]`);
      if (!slot || painted.get(slot) === html) continue;
      slot.innerHTML = html;
      painted.set(slot, html);
      if (name === "detail") keepPlace(slot);
    }
    if (hadFocus && !root.contains(document.activeElement)) root.focus({ preventScroll: true });
    follow();
  }

  // Another step starts at its top; more of the same step stays where the reader was.
  function keepPlace(slot) {
    const step = slot.firstElementChild?.dataset.step;
    if (slot.dataset.shown !== step) slot.scrollTop = 0;
    slot.dataset.shown = step;
  }

  // Scroll to the row that Python asked for, then ask for another page if the view nears the edge of this one.
  function follow() {
    const list = root.querySelector("[data-total]");
    const scroller = list?.parentElement;
    if (!scroller?.clientHeight) return;
    const [first, last, total, row] = ["first", "last", "total", "row"].map((key) => Number(list.dataset[key]));
    const visible = scroller.clientHeight / ROW_PX - 1;
    if (revealed?.[0] !== scroller || revealed[1] !== list.dataset.reveal) {
      revealed = [scroller, list.dataset.reveal];
      requested = undefined;
      const above = row - scroller.scrollTop / ROW_PX;
      if (above < -2 || above > visible + 1) scroller.scrollTop = Math.round(row - visible / 2) * ROW_PX;
      else if (above < 0) scroller.scrollTop = row * ROW_PX;
      else if (above > visible - 2) scroller.scrollTop = (row - visible + 2) * ROW_PX;
    }
    const top = scroller.scrollTop / ROW_PX;
    const nearEdge = (first > 0 && top < first + 8) || (last < total && top + visible > last - 8);
    // Once for each position, or two views of one widget would pull the page to and fro for ever.
    if (nearEdge && (requested === undefined || Math.abs(requested - top) > 4)) {
      requested = top;
      send("scroll", Math.round(top + visible / 2));
    }
  }

  async function copy(button) {
    const source = root.querySelector(button.dataset.copy);
    getSelection().selectAllChildren(source);
    // The clipboard is closed to pages served over plain HTTP; the text is then left selected.
    await navigator.clipboard?.writeText(source.textContent);
    button.textContent = navigator.clipboard ? "Copied" : "Selected: press Ctrl+C";
  }

  root.addEventListener("click", ({ target }) => {
    const control = target.closest("[data-action], [data-copy]");
    if (!control || control.matches(`form, ${TYPING}`)) return;
    if (control.dataset.copy) return copy(control);
    send(control.dataset.action, control.dataset.value);
    root.focus({ preventScroll: true });
  });

  root.addEventListener("submit", (event) => {
    event.preventDefault();
    send(event.target.dataset.action, Object.fromEntries(new FormData(event.target)));
    if (event.target.matches(".ms-label")) root.focus({ preventScroll: true });
  });

  root.addEventListener("input", ({ target }) => {
    for (const [name, value] of Object.entries(JSON.parse(target.dataset.sets ?? "{}"))) {
      target.form.elements[name].value = value;
    }
    if (!target.dataset.action) return;
    clearTimeout(typing);
    typing = setTimeout(() => send(target.dataset.action, target.value), 150);
  });

  root.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || key === "Tab") return;
    event.stopPropagation();
    if (target.matches(TYPING)) {
      if (key === "Escape") root.focus({ preventScroll: true });
      if (key === "Enter" && !event.shiftKey && target.matches("textarea")) {
        event.preventDefault();
        target.form.requestSubmit();
      }
      return;
    }
    if (key === "Enter" && (event.repeat || target.matches("button, summary"))) return;
    const control = root.querySelector(`[data-key="${CSS.escape(key)}"]`);
    const action = model.get("_keys")[key];
    if (!control && !action) return;
    event.preventDefault();
    if (control?.matches("input.ms-input")) control.select();
    if (!control) send(...action);
    else if (control.matches(TYPING)) control.focus();
    else control.click();
  });

  root.addEventListener("scroll", follow, true);
  const resizes = new ResizeObserver(follow); // a hidden tab or cell has no height to scroll in until it is shown
  resizes.observe(root);
  model.on("change:_regions", paint);
  paint();
  return () => {
    resizes.disconnect();
    model.off("change:_regions", paint);
  };
}

export default { render };
