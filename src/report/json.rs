//! Writes the JSON that scripts read.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, PrettyFormatter};

/// Indented, with figures to six decimal places.
struct Rounding(PrettyFormatter<'static>);

macro_rules! delegate {
    ($($method:ident($($flag:ident)?)),*) => {$(
        fn $method<W: ?Sized + Write>(&mut self, writer: &mut W $(, $flag: bool)?) -> io::Result<()> {
            self.0.$method(writer $(, $flag)?)
        }
    )*};
}

impl Formatter for Rounding {
    fn write_f64<W: ?Sized + Write>(&mut self, writer: &mut W, value: f64) -> io::Result<()> {
        let rounded = (value * 1e6).round() / 1e6 + 0.0;
        let value = if value.abs() < 1e9 { rounded } else { value };
        self.0.write_f64(writer, value)
    }

    delegate!(
        begin_array(),
        end_array(),
        begin_array_value(first),
        end_array_value(),
        begin_object(),
        end_object()
    );
    delegate!(
        begin_object_key(first),
        begin_object_value(),
        end_object_value()
    );
}

pub(crate) fn write(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(
        &mut *out,
        Rounding(PrettyFormatter::new()),
    ))?;
    writeln!(out)
}
