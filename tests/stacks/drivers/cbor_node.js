// Server: arrays [name, body]. Client: maps {type: name, ...}.
const {serverTick, clientTick, play, side, host, port} = require('./game');
const {WebSocket, WebSocketServer} = require('ws'), {encode} = require('cbor-x');
if (side == 'server') {
  new WebSocketServer({host, port}, () => console.log('READY')).on('connection', ws => {
    ws.on('close', () => process.exit());
    play(serverTick, (n, b) => ws.send(encode([n, b])));
  });
} else {
  const ws = new WebSocket(`ws://${host}:${port}/game`);
  ws.on('open', () => play(clientTick, (type, b) => ws.send(encode({type, ...b}))).then(() => ws.close(1000)));
}
