// What the service's page and the labelling page both need.

const $ = id => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function useToken(typed) {
  sessionStorage.token = typed.replace(/^[\s"'“”‘’]+|[\s"'“”‘’]+$/g, "");
}

// The fragment is never sent to a server. Take it out of the history too.
function takeTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return;
  useToken(decodeURIComponent(location.hash.slice("#token=".length)));
  history.replaceState(null, "", location.pathname);
}

// A header cannot carry other characters, and no token has any.
function authorization() {
  return /^[!-~]+$/.test(sessionStorage.token ?? "") ? { Authorization: `Bearer ${sessionStorage.token}` } : {};
}

// A crop is its left, top, width and height, as fractions.
function place(outline, crop) {
  const [left, top, width, height] = crop.map(fraction => `${100 * fraction}%`);
  Object.assign(outline.style, { left, top, width, height });
  return outline;
}

function whenDraggedOver(stage, useCrop) {
  function pointed(event) {
    const frame = stage.getBoundingClientRect();
    const fraction = value => Math.round(1000 * Math.min(1, Math.max(0, value))) / 1000;
    return [fraction((event.clientX - frame.left) / frame.width), fraction((event.clientY - frame.top) / frame.height)];
  }
  stage.onpointerdown = down => {
    const [x, y] = pointed(down);
    stage.setPointerCapture(down.pointerId);
    stage.onpointermove = move => {
      const [toX, toY] = pointed(move);
      useCrop([Math.min(x, toX), Math.min(y, toY), Math.abs(toX - x), Math.abs(toY - y)].map(n => +n.toFixed(3)));
    };
  };
  stage.onlostpointercapture = () => stage.onpointermove = null;
}
