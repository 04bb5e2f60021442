const {serverTick, clientTick, play, side, host, port} = require('./game');
const parser = require('socket.io-msgpack-parser');
if (side == 'server') {
  const http = require('http').createServer();
  require('socket.io')(http, {parser}).on('connection', s => {
    s.on('disconnect', () => setTimeout(process.exit, 300));
    play(serverTick, (n, b) => s.emit(n, b));
  });
  http.listen(port, host, () => console.log('READY'));
} else {
  const s = require('socket.io-client')(`http://${host}:${port}`, {parser, transports: ['websocket']});
  const tick = t => clientTick(t).map(([n, b]) => [n == 'chat' ? 'chat message' : n, b]);
  s.on('connect', () => play(tick, (n, b) => s.emit(n, b)).then(() => s.close()));
}
