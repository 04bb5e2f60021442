//! The decoder that hands a TCP connection's bytes to a reader of streams.

use super::framed::{self, FramedStreams};
use super::reader::StreamReader;
use super::tcp_stream;
use crate::base::bytes::Field;
use crate::headers::Tcp;
use crate::messages::InOrder;
use crate::transports::{
    Body, Decoder, Description, Flow, FlowPacket, Observations, Protocol, Purpose,
};

pub(crate) const WEBSOCKET: Protocol = Protocol::new(
    &["websocket", "http2", "socketio", "signalr", "colyseus"],
    |flow| on_data(flow, super::websocket),
);

pub(crate) const FRAMED: Protocol = Protocol::new(&[framed::NAME, "minecraft"], |flow| {
    on_data(flow, |flow| Some(Box::new(FramedStreams::recognise(flow)?)))
});

fn on_data(
    flow: &Flow,
    recognise: fn(&Flow) -> Option<Box<dyn StreamReader>>,
) -> Option<Box<dyn Decoder>> {
    let with_data: Vec<FlowPacket> = flow
        .packets
        .iter()
        .filter(|seen| seen.len > 0)
        .copied()
        .collect();
    Some(Box::new(OnTcp::new(
        recognise(&flow.with(&with_data))?,
        Purpose::Unknown,
    )))
}

/// A stream's reader, directly on TCP.
pub(crate) struct OnTcp {
    order: [InOrder; 2],
    reader: Box<dyn StreamReader>,
    purpose: Purpose,
}

impl OnTcp {
    pub(crate) fn new(reader: Box<dyn StreamReader>, purpose: Purpose) -> Self {
        Self {
            order: Default::default(),
            reader,
            purpose,
        }
    }
}

impl Decoder for OnTcp {
    fn describe(&self) -> Description {
        Description {
            purpose: self.purpose,
            reads_messages: true,
            ..self.reader.describe()
        }
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        if seen.tcp.flags & Tcp::SYN != 0 {
            self.order[seen.side] = InOrder::default();
            self.reader.start(0, seen.side);
        }
        tcp_stream::feed(
            &mut self.order[seen.side],
            seen,
            &mut out.ledger,
            |piece, ledger| self.reader.feed(piece, ledger),
        );
        self.reader.mark(seen, out);
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        self.reader.fields(seen)
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        self.reader.body(seen)
    }
}
