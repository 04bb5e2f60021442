use std::error::Error;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use netcode::{Client, ClientState, Server};

const PROTOCOL: u64 = 1;
const KEY: netcode::Key = [7; 32];

fn play(mut tick: impl FnMut(f64, &[u8]) -> Result<(), netcode::Error>) -> Result<(), Box<dyn Error>> {
    let start = Instant::now();
    loop {
        let message: Vec<u8> = (0..fastrand::usize(60..=200)).map(|_| fastrand::u8(..)).collect();
        tick(start.elapsed().as_secs_f64(), &message)?;
        // Fast enough for the number to outgrow one byte within a recording.
        std::thread::sleep(Duration::from_millis(42));
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let loopback = |port: &str| format!("127.0.0.1:{port}").parse::<SocketAddr>();
    let (listen, relay) = (loopback(&arguments[2])?, loopback(&arguments[3])?);
    if arguments[1] == "server" {
        let mut server = Server::new(listen, PROTOCOL, &KEY, 0.0)?;
        server.start(1)?;
        return play(|time, message| {
            server.update(time);
            while server.receive_packet(0).is_some() {}
            if server.client_connected(0) { server.send_packet(0, message) } else { Ok(()) }
        });
    }
    // The client dials the token's public address, and the server looks for its own in the private part.
    let user_data = [0; netcode::USER_DATA_BYTES];
    let token = netcode::generate_connect_token(&[relay], &[listen], 30, 5, 1, PROTOCOL, &KEY, &user_data)?;
    let mut client = Client::new(loopback("0")?, 0.0)?;
    client.connect(&token)?;
    play(|time, message| {
        client.update(time);
        while client.receive_packet().is_some() {}
        if client.state() == ClientState::Connected { client.send_packet(message) } else { Ok(()) }
    })
}
