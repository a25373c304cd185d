//! Writes a run as a value change dump, slice by slice.

use super::batch::Batch;
use super::harness::Harness;
use super::netlist::{NodeValue, Placed};
use crate::hdl::Names;
use std::io::{self, Write};
use std::ops::Range;
use vcd::{IdCode, TimescaleUnit, Writer};

/// The dump's clock period, in nanoseconds.
const PERIOD: u64 = 10;

struct Signal {
    name: String,
    bits: u32,
    probe: usize,
}

/// The ports and named nets of a module. A port with several fields shows each on its own.
pub(super) struct Scope {
    name: String,
    signals: Vec<Signal>,
    scopes: Vec<Scope>,
}

impl Scope {
    pub fn new(name: &str, placed: &Placed<'_>, probe: &mut dyn FnMut(NodeValue) -> usize) -> Self {
        let (module, mut names) = (placed.module, Names::default());
        let fields = module.inputs.iter().chain(&module.outputs).flat_map(|port| {
            let name =
                |field| if port.fields.len() == 1 { port.name.clone() } else { format!("{}_{field}", port.name) };
            port.fields.iter().enumerate().map(move |(field, &net)| (name(field), net))
        });
        let named = module.nets.iter().enumerate().filter(|(_, net)| !net.name.is_empty());
        let signals = fields.chain(named.map(|(id, net)| (net.name.clone(), id))).map(|(name, net)| Signal {
            name: names.claim(&name),
            bits: module.nets[net].range.bits(),
            probe: probe(placed.net(net)),
        });
        let signals = signals.collect();
        let scopes = module.instances.iter().zip(&placed.instances);
        let scopes = scopes.map(|(instance, inner)| Self::new(&names.claim(&instance.name), inner, probe)).collect();
        Self { name: name.to_owned(), signals, scopes }
    }

    /// Declares what the scope holds.
    fn declare<'s>(&'s self, writer: &mut Writer<impl Write>, all: &mut Vec<(&'s Signal, IdCode)>) -> io::Result<()> {
        for signal in &self.signals {
            all.push((signal, writer.add_wire(signal.bits, &signal.name)?));
        }
        for scope in &self.scopes {
            writer.add_module(&scope.name)?;
            scope.declare(writer, all)?;
            writer.upscope()?;
        }
        Ok(())
    }
}

pub(super) fn write(
    harness: &Harness,
    mut batch: Batch<'_>,
    cycles: Range<u64>,
    file: &mut dyn Write,
) -> io::Result<()> {
    let top = harness.signals.as_ref().expect("the harness probes every signal");
    let (mut file, mut signals) = (io::BufWriter::new(file), Vec::new());
    let mut writer = Writer::new(&mut file);
    writer.timescale(1, TimescaleUnit::NS)?;
    writer.add_module(&top.name)?;
    let clock = writer.add_wire(1, "aclk")?;
    top.declare(&mut writer, &mut signals)?;
    writer.upscope()?;
    writer.enddefinitions()?;

    // The crate formats each bit through `fmt`, which takes most of a dump's time, so the changes are written here.
    let mut signals: Vec<_> = signals.into_iter().map(|(signal, code)| (signal, format!("{code}\n"), None)).collect();
    let mut changes = Vec::new();
    while batch.slice.time(batch.slice.cycles) < cycles.end && batch.advance() {
        for cycle in batch.slice.running().filter(|&cycle| cycles.contains(&batch.slice.time(cycle))) {
            let time = batch.slice.time(cycle) * PERIOD;
            writeln!(changes, "#{time}\n1{clock}")?;
            for (signal, code, shown) in &mut signals {
                let mut value = [0];
                batch.machine.row(signal.probe, cycle, &mut value);
                if shown.replace(value) != Some(value) {
                    changes.extend((signal.bits > 1).then_some(b'b'));
                    changes.extend((0..signal.bits).rev().map(|bit| b'0' + (value[0] >> bit & 1) as u8));
                    changes.extend((signal.bits > 1).then_some(b' '));
                    changes.extend_from_slice(code.as_bytes());
                }
            }
            writeln!(changes, "#{}\n0{clock}", time + PERIOD / 2)?;
            file.write_all(&changes)?;
            changes.clear();
        }
    }
    file.flush()
}
