// The toy game: 120 ticks at 20 Hz. Also runs in a browser.
const sleep = ms => new Promise(r => setTimeout(r, ms));
const serverTick = t => [
  ['state', {tick: t, players: Array.from({length: 2 + t % 3}, (_, id) => ({id, x: t * 1.5 + id, y: 200 - t, hp: 100 - id}))}],
  ...(t % 10 == 5 ? [['score', {red: t, blue: t >> 1}]] : [])];
const clientTick = t => [
  ['input', {seq: t, dx: t % 3 - 1, fire: t % 7 == 0}],
  ...(t % 15 == 7 ? [['chat', {text: 'good game, well played ' + 'ha'.repeat(5 + t % 11)}]] : [])];
async function play(tick, send) {
  const sent = {};
  for (let t = 0; t < 120; t++) {
    for (const [name, body] of tick(t)) { send(name, body); sent[name] = (sent[name] || 0) + 1; }
    await sleep(50);
  }
  console.log('SENT', JSON.stringify(sent));
  await sleep(500);
  return sent;
}
if (typeof module != 'undefined') module.exports = {sleep, serverTick, clientTick, play, side: process.argv[2], host: process.env.HOST, port: +process.env.PORT};
