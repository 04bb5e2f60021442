extends Node
var server = OS.get_environment("SIDE") == "server"
var sent = {}

func _ready():
	Engine.target_fps = 120
	var peer = WebSocketServer.new() if server else WebSocketClient.new()
	var port = OS.get_environment("PORT")
	if server: peer.listen(int(port), PoolStringArray(), true)
	else: peer.connect_to_url("ws://%s:%s" % [OS.get_environment("HOST"), port], PoolStringArray(), true)
	get_tree().network_peer = peer
	printerr("READY")
	yield(get_tree(), "network_peer_connected")
	for t in 120:
		if server:
			send("state", [t, PoolVector2Array([Vector2(t * 1.5, 200 - t), Vector2(t, 3), Vector2(7, t)])])
			if t % 10 == 5: send("score", [t, t / 2])
		else:
			send("input", [t, t % 7 == 0])
			if t % 15 == 7: send("chat", ["good game, well played " + "ha".repeat(5 + t % 11)])
		yield(get_tree().create_timer(0.049), "timeout")
	printerr("SENT ", to_json(sent))
	yield(get_tree().create_timer(0.5), "timeout")
	if not server: peer.disconnect_from_host()
	yield(get_tree().create_timer(0.5), "timeout")
	get_tree().quit()

func send(method, args):
	callv("rpc", [method] + args)
	sent[method] = sent.get(method, 0) + 1

remote func state(_tick, _players): pass
remote func score(_red, _blue): pass
remote func input(_seq, _fire): pass
remote func chat(_text): pass
