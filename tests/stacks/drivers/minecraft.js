// Counts every packet written, the library's own too, as "state id name". Compression threshold 256.
const {play, side, host, port} = require('./game');
const mc = require('minecraft-protocol'), version = '1.12.2', sent = {}, write = mc.Client.prototype.write;
mc.Client.prototype.write = function (name, params) {
  const id = this.serializer.createPacketBuffer({name, params})[0];
  const key = `${this.state} 0x${id.toString(16).padStart(2, '0')} ${name}`;
  sent[key] = (sent[key] || 0) + 1;
  return write.call(this, name, params);
};
process.on('exit', () => console.log('SENT', JSON.stringify(sent)));
if (side == 'server') {
  mc.createServer({host, port, version, 'online-mode': false}).on('listening', () => console.log('READY')).on('playerJoin', c => {
    c.on('end', () => setTimeout(process.exit, 300));
    c.write('login', {entityId: 1, gameMode: 0, dimension: 0, difficulty: 1, maxPlayers: 8, levelType: 'default', reducedDebugInfo: false});
    play(t => [
      ['entity_teleport', {entityId: 2, x: t / 4, y: 64, z: -t / 8, yaw: t, pitch: 0, onGround: true}],
      ...(t % 10 == 5 ? [['scoreboard_score', {itemName: 'red', action: 0, scoreName: 'points', value: t}]] : []),
      ...(t % 20 == 9 ? [['chat', {message: JSON.stringify({text: `round ${t} has started. `.repeat(30)}), position: 1}]] : []),
    ], (n, b) => c.write(n, b));
  });
} else {
  const c = mc.createClient({host, port, version, username: 'player1', auth: 'offline'});
  c.on('login', () => play(t => [
    ['position', {x: t / 5, y: 64, z: t / 10, onGround: true}],
    ...(t % 15 == 7 ? [['chat', {message: 'good game, well played ' + 'ha'.repeat(5 + t % 11)}]] : []),
  ], (n, b) => c.write(n, b)).then(() => c.end()));
}
