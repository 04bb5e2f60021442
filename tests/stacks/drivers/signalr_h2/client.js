// Injects the SignalR bundle over Chromium's debugging pipe, which keeps it out of the capture.
const fs = require('fs'), {sleep, host, port} = require('../game');
const profile = fs.mkdtempSync('log/profile-');
const p = require('child_process').spawn('chromium', [...`--headless --ignore-certificate-errors --no-sandbox --disable-gpu --disable-quic
  --no-first-run --disable-background-networking --disable-component-update --disable-sync --no-proxy-server --remote-debugging-pipe`.split(/\s+/),
  `--user-data-dir=${profile}`, `--ssl-key-log-file=${process.env.KEYS}`], {stdio: ['ignore', 1, 2, 'pipe', 'pipe']});
let id = 0, rest = ''; const waiting = {};
p.stdio[4].on('data', d => { const ms = (rest + d).split('\0'); rest = ms.pop(); for (const m of ms.map(m => JSON.parse(m))) waiting[m.id]?.(m.result ?? m); });
const call = (method, params, sessionId) => new Promise(r => { waiting[++id] = r; p.stdio[3].write(JSON.stringify({id, method, params, sessionId}) + '\0'); });
async function page() {
  const hub = new signalR.HubConnectionBuilder().withUrl('/game').build();
  hub.on('state', () => {}); hub.on('score', () => {});
  await hub.start();
  const sent = await play(clientTick, (n, b) => hub.send(n, b));
  await sleep(500); await hub.stop();
  return JSON.stringify(sent);
}
(async () => {
  const {targetId} = await call('Target.createTarget', {url: 'about:blank'});
  const {sessionId} = await call('Target.attachToTarget', {targetId, flatten: true});
  await sleep(2000);
  await call('Page.navigate', {url: `https://${host}:${port}/`}, sessionId);
  await sleep(500);
  const source = ['@microsoft/signalr/dist/browser/signalr.min.js', '../game'].map(f => fs.readFileSync(require.resolve(f), 'utf8'));
  const r = await call('Runtime.evaluate', {expression: [...source, `(${page})()`].join('\n;'), awaitPromise: true}, sessionId);
  console.log('SENT', r.result?.value ?? r);
  await sleep(500); call('Browser.close');
})();
