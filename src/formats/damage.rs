//! Reading on past damage: from a record that makes no sense to the next that does.

use super::{Input, Output, ReadStop};
use crate::base::units::{DAY, Nanos};

/// So many records in a row, each leading to the next, do not arise by chance in garbage or in a payload.
const CHAIN: usize = 4;
/// Neighbours in a sound file are seldom further apart, and random times nearly always are.
const LONGEST_STEP: Nanos = DAY;
/// Holds the header of a record in every format.
const HEADER_BYTES: usize = 32;

/// A record whose header makes sense.
pub(super) struct PlausibleRecord {
    pub len: u64,
    /// `None` in a format whose framing is evidence enough.
    pub time: Option<Nanos>,
}

/// Whether plausible records lead one to the next from `at`, for a while or up to the end of the file.
pub(super) fn records_chain(
    input: &mut Input,
    mut at: u64,
    plausible: &impl Fn(&[u8]) -> Option<PlausibleRecord>,
) -> Result<bool, ReadStop> {
    let mut last_time = None;
    for records in 0..CHAIN {
        if at + HEADER_BYTES as u64 > input.len {
            // The last record may be cut, but then it proves nothing of its own.
            return Ok(records > 1 || records == 1 && at == input.len);
        }
        let Some(record) = plausible(input.up_to(at, HEADER_BYTES)?) else {
            return Ok(false);
        };
        if last_time
            .zip(record.time)
            .is_some_and(|(last, time): (Nanos, Nanos)| (time - last).abs() > LONGEST_STEP)
        {
            return Ok(false);
        }
        last_time = record.time;
        at += record.len;
    }
    Ok(true)
}

/// Where sound records start again after `damaged_at`, or the end of the file.
fn next_sound_record(
    input: &mut Input,
    damaged_at: u64,
    plausible: &impl Fn(&[u8]) -> Option<PlausibleRecord>,
) -> Result<u64, ReadStop> {
    for at in damaged_at + 1..input.len {
        if records_chain(input, at, plausible)? {
            return Ok(at);
        }
    }
    Ok(input.len)
}

/// The same in a stream's bytes, which start with damage. `None` if no sound record has come yet.
pub(super) fn next_sound_record_in(
    bytes: &[u8],
    plausible: &impl Fn(&[u8]) -> Option<PlausibleRecord>,
) -> Option<usize> {
    let len = bytes.len() as u64;
    let mut input = Input::new(std::sync::Arc::new(bytes.to_vec()), len, &|_| Ok(()));
    let at = next_sound_record(&mut input, 0, plausible).ok()?;
    (at < len).then_some(at as usize)
}

/// At the end of the file: whether it has grown. A file that is followed is waited for.
#[cold]
fn grows(input: &mut Input, output: &mut Output) -> Result<bool, ReadStop> {
    let Some(growth) = input.growth.take() else {
        return Ok(false);
    };
    output.flush()?;
    if let Some(len) = growth(input.len, &output.facts) {
        (input.len, input.growth) = (len, Some(growth));
    }
    Ok(input.growth.is_some())
}

/// Calls `read_record` for each record from `at` on. It returns where the next starts, or `None` to stop.
/// What lies between a failure and the next sound record counts as lost. Returns where reading ended.
#[inline]
pub(super) fn read_records(
    input: &mut Input,
    output: &mut Output,
    mut at: u64,
    plausible: impl Fn(&[u8]) -> Option<PlausibleRecord>,
    mut read_record: impl FnMut(&mut Input, &mut Output, u64) -> Result<Option<u64>, ReadStop>,
) -> Result<u64, ReadStop> {
    while at < input.len || grows(input, output)? {
        match read_record(input, output, at) {
            Ok(Some(next)) => at = next,
            Ok(None) => break,
            Err(stop @ (ReadStop::Damaged | ReadStop::CutShort)) => {
                let next = next_sound_record(input, at, &plausible)?;
                // A damaged length can point past the end too, but then sound records follow it.
                if next == input.len && matches!(stop, ReadStop::CutShort) {
                    return Err(stop);
                }
                output.lose(at, next - at);
                at = next;
            }
            Err(stop) => return Err(stop),
        }
    }
    Ok(at)
}
