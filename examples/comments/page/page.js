// The page starts as a plain form, which needs nothing but this server. GraphiQL takes its place
// once all its files have come from the CDN. If they do not, the form stays and says why.

const CDN = 'cdn.jsdelivr.net';
const ENDPOINT = new URL('/graphql', location.href).href;
/** A network that drops packets gives no error for minutes. */
const SLOW_MILLIS = 5000;
const ADVICE = 'The form below works without it.';

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const queryBox = /** @type {HTMLTextAreaElement} */ (element('query'));
let hasFailed = false;

/**
 * Sends a GraphQL request, and returns the reply whatever its status.
 * @param {object} request
 * @param {{ headers?: Record<string, string> }} [options] What was typed into GraphiQL's Headers tab.
 */
async function send(request, options) {
  const headers = { 'Content-Type': 'application/json', ...options?.headers };
  try {
    const response = await fetch(ENDPOINT, { method: 'POST', headers, body: JSON.stringify(request) });
    return await response.json();
  } catch (error) {
    return { errors: [{ message: `No reply from ${ENDPOINT}; see that the server is running (${error})` }] };
  }
}

async function run() {
  element('run').toggleAttribute('disabled', true);
  element('reply').textContent = JSON.stringify(await send({ query: queryBox.value }), null, 2);
  element('run').toggleAttribute('disabled', false);
}

function showGraphiql() {
  const { React, ReactDOM, GraphiQL, GraphiQLPluginExplorer } = /** @type {any} */ (window);
  const plugins = [GraphiQLPluginExplorer.explorerPlugin()];
  const editor = React.createElement(GraphiQL, { fetcher: send, plugins, defaultQuery: queryBox.value });
  element('plain').hidden = true;
  element('graphiql').hidden = false;
  ReactDOM.createRoot(element('graphiql')).render(editor);
}

/** @param {string} text */
function say(text) {
  element('status').textContent = text;
}

element('endpoint').textContent = ENDPOINT;
element('run').addEventListener('click', run);
element('run').toggleAttribute('disabled', false);
say(`Fetching the GraphiQL editor from ${CDN}. ${ADVICE}`);
const slow = setTimeout(() => {
  say(`GraphiQL has not come from ${CDN}, so check your internet connection. ${ADVICE}`);
}, SLOW_MILLIS);

// A file's failure does not bubble, so it is caught on its way down.
document.addEventListener(
  'error',
  () => {
    hasFailed = true;
    clearTimeout(slow);
    say(
      `GraphiQL could not be loaded: ${CDN} is out of reach, or sent a file that failed its integrity check. ` +
        `Check your internet connection, and reload. ${ADVICE}`,
    );
  },
  { capture: true },
);

window.addEventListener('load', () => {
  clearTimeout(slow);
  if (hasFailed) return;
  const isInUse = queryBox.value !== queryBox.defaultValue || element('reply').textContent !== '';
  if (isInUse) say('GraphiQL has arrived. Reload the page to use it.');
  else showGraphiql();
});
