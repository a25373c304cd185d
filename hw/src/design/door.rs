//! Empties a design before its weights change: lets no new frame in, and counts those under way out.

use super::Bus;
use super::ports::Beats;
use crate::blocks::all;
use crate::circuit::{Net, Range};

/// Frames are counted modulo 2^16, which is over twice what the buffers of any design hold.
const FRAMES: Range = Range::of_width(16, false);

/// An input port.
pub struct Door<'b> {
    pub bus: Bus,
    pub beats: Beats<'b>,
    /// A wire that lets beats into the port's stage.
    pub open: Net<'b>,
    /// For video: high as the stage drops a frame's first beat.
    pub dropped: Option<Net<'b>>,
}

/// An output port.
pub struct Exit<'b> {
    pub bus: Bus,
    pub beats: Beats<'b>,
}

impl<'b> Door<'b> {
    /// Returns whether a beat passes, whether it starts a frame, and whether the port is then between frames.
    fn follow(&self, port: &str) -> [Net<'b>; 3] {
        let (b, Self { bus, beats, .. }) = (self.open.builder(), self);
        let input = |signal: &str, net| b.input(&format!("{port}_{signal}"), net);
        let passes = (input("valid", beats.flow.valid) & input("ready", beats.flow.ready)).named("passes");
        let (last, between) = (input("last", beats.last), b.register("between", Range::BIT, Some(1)));
        let (starts, ends) = match beats.user.zip(bus.lines) {
            Some((user, lines)) => {
                let (user, line) = (input("user", user), b.register("line", Range::below(lines + 1), Some(0)));
                line.set_if(passes, user.select(last, *line + last));
                let is_last_line = user.select(i64::from(lines == 1), line.equals(lines as i64 - 1));
                (user, (last & is_last_line) | (*between & !user))
            }
            None => (*between, last | b.restarting_counter("beat", bus.beats(), passes, last).last),
        };
        between.set_if(passes, ends);
        [passes, passes & starts, passes.select(ends, *between)]
    }
}

/// While `hold` is high, each input closes between frames, unless another has started more. Returns a register that is
/// high once all are closed and every frame has left. The ports are those of the enclosing module.
pub fn drain<'b>(doors: &[Door<'b>], exits: &[Exit<'b>], hold: Net<'b>) -> Net<'b> {
    let b = hold.builder();
    b.stage(
        "Counts the frames that each input has started and each output has ended, and shuts inputs between frames.",
    );
    let started = b.each("input", doors, |_| b.register("started", FRAMES, Some(0)));
    let is_shut = b.each("input", doors.iter().zip(&started).enumerate(), |(port, (door, own))| {
        let open = b.register("is_open", Range::BIT, Some(0));
        let [passes, starts, is_between] = door.follow(&format!("s{port}"));
        door.open.drive(b.output(&format!("s{port}_open"), *open));
        let dropped = door.dropped.map_or(b.constant(0), |dropped| b.input(&format!("s{port}_dropped"), dropped));
        let (starts, passed) = (starts.register_flag("starts"), passes.register_flag("passed"));
        own.set(**own + starts - dropped);
        let others = started.iter().enumerate().filter(|(other, _)| *other != port);
        let is_ahead = all(b, others.map(|(_, other)| !(**own - **other).within(Range::of_width(16, true)).negative()));
        // The counts lag behind the beats.
        let is_settled = !passes & !passed & !passed.register_flag("passed_d1");
        open.set(!is_between | !hold | ((!is_ahead).register_flag("is_behind") & is_settled));
        !*open & !passed
    });
    let ended = b.each("output", exits.iter().enumerate(), |(port, Exit { bus, beats })| {
        let signals = [("valid", beats.flow.valid), ("ready", beats.flow.ready), ("last", beats.last)];
        let ends =
            all(b, signals.map(|(signal, net)| b.input(&format!("m{port}_{signal}"), net))).register_flag("ends");
        let count = b.register("ended", FRAMES, Some(0));
        count.set_if(ends & b.counter("output_line", bus.lines.unwrap_or(1), ends).last, *count + 1);
        count
    });
    let are_level = started[1..].iter().chain(&ended).map(|count| count.equals(*started[0]));
    (hold & all(b, is_shut.into_iter().chain(are_level))).register_flag("is_empty")
}
