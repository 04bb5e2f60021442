const {serverTick, clientTick, play, side, host, port} = require('./game');
const protocol = new (require('@microsoft/signalr-protocol-msgpack').MessagePackHubProtocol)();
if (side == 'server') {
  const http = require('http').createServer((_, res) => res.setHeader('Content-Type', 'application/json').end(JSON.stringify({
    negotiateVersion: 1, connectionId: 'c1', connectionToken: 't1', availableTransports: [{transport: 'WebSockets', transferFormats: ['Text', 'Binary']}]})));
  new (require('ws').WebSocketServer)({server: http}).on('connection', ws => {
    ws.on('close', () => process.exit()).once('message', () => {
      ws.send(Buffer.from('{}\x1e'));
      play(serverTick, (target, body) => ws.send(protocol.writeMessage({type: 1, target, arguments: [body]})));
    });
  });
  http.listen(port, host, () => console.log('READY'));
} else {
  const hub = new (require('@microsoft/signalr').HubConnectionBuilder)().withUrl(`http://${host}:${port}/game`).withHubProtocol(protocol).build();
  hub.on('state', () => {}); hub.on('score', () => {});
  hub.start().then(() => play(clientTick, (n, b) => hub.send(n, b))).then(() => hub.stop());
}
