//! A decoder that goes on reading a live conversation while analyses ask it about earlier packets.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Body, Decoder, Description, FlowPacket, Observations};
use crate::base::bytes::Field;

/// A handle on a decoder. Clones share it.
#[derive(Clone)]
pub struct SharedDecoder(Arc<Mutex<Box<dyn Decoder>>>);

impl SharedDecoder {
    pub fn new(decoder: Box<dyn Decoder>) -> Self {
        Self(Arc::new(Mutex::new(decoder)))
    }

    fn lock(&self) -> MutexGuard<'_, Box<dyn Decoder>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Decoder for SharedDecoder {
    fn describe(&self) -> Description {
        self.lock().describe()
    }

    fn track(&mut self, seen: &FlowPacket, out: &mut Observations) {
        self.lock().track(seen, out);
    }

    fn fields(&self, seen: &FlowPacket) -> Vec<Field> {
        self.lock().fields(seen)
    }

    fn body<'a>(&self, seen: &FlowPacket<'a>) -> Body<'a> {
        self.lock().body(seen)
    }
}
