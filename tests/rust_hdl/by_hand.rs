//! Two emitted layers inside a hand-written design. It is built as a test of the emitted crate, with the constants
//! `FRAME`, `POOLED` and `POOL_BITS` added.

use net_hdl::layers::conv::ConvLayer;
use net_hdl::layers::pool::{self, PoolLayer};
use rust_hdl_core::prelude::*;
use std::process::Command;

#[derive(LogicBlock, Default)]
struct Features {
    pub clock: Signal<In, Clock>,
    pub running: Signal<In, Bit>,
    pub pixel: Signal<In, Bits<8>>,
    pub offered: Signal<In, Bit>,
    pub ready: Signal<Out, Bit>,
    pub features: Signal<Out, Bits<POOL_BITS>>,
    pub valid: Signal<Out, Bit>,
    conv: ConvLayer,
    pool: PoolLayer,
}

impl Logic for Features {
    #[hdl_gen]
    fn update(&mut self) {
        self.conv.aclk.next = self.clock.val();
        self.pool.aclk.next = self.clock.val();
        self.conv.aresetn.next = self.running.val();
        self.pool.aresetn.next = self.running.val();
        self.conv.s_axis_tdata.next = self.pixel.val();
        self.conv.s_axis_tvalid.next = self.offered.val();
        self.ready.next = self.conv.s_axis_tready.val();
        self.pool.s_axis_tdata.next = self.conv.m_axis_tdata.val();
        self.pool.s_axis_tvalid.next = self.conv.m_axis_tvalid.val();
        self.conv.m_axis_tready.next = self.pool.s_axis_tready.val();
        self.pool.m_axis_tready.next = true;
        self.features.next = self.pool.m_axis_tdata.val();
        self.valid.next = self.pool.m_axis_tvalid.val();
    }
}

#[test]
fn simulation_gives_the_pooled_features() {
    let mut simulation = Simulation::new();
    simulation.add_clock(5, |x: &mut Box<Features>| x.clock.next = !x.clock.val());
    simulation.add_testbench(|mut sim: Sim<Features>| {
        let (stream, mut x) = (pool::layer().output(), sim.init()?);
        wait_clock_cycles!(sim, clock, x, 16);
        x.running.next = true;
        let (mut sent, mut found) = (0, Vec::new());
        while found.len() < POOLED.len() {
            x.offered.next = sent < FRAME.len();
            x.pixel.next = FRAME[sent % FRAME.len()].into();
            sent += usize::from(x.offered.next && x.ready.val());
            if x.valid.val() {
                let lanes = stream.lanes.min(stream.channels - found.len() % stream.channels);
                found.extend((0..lanes).map(|lane| x.features.val().get_bits::<8>(8 * lane).to_u64()));
            }
            wait_clock_cycle!(sim, clock, x);
        }
        sim_assert_eq!(sim, found, POOLED, x);
        sim.done(x)
    });
    let mut waveform = Vec::new();
    simulation.run_traced(Box::default(), 1_000_000, &mut waveform).unwrap();
    assert!(String::from_utf8(waveform).unwrap().contains("$scope module pe_0_0 $end"));
}

#[test]
fn icarus_takes_the_verilog_and_that_of_top_passes_the_bench() {
    let run = |command: &str| assert!(Command::new("sh").args(["-c", command]).status().unwrap().success(), "{command}");
    let (mut features, mut top) = (Features::default(), net_hdl::Top::default());
    features.connect_all();
    std::fs::write("features.v", generate_verilog(&features)).unwrap();
    run("iverilog -s top -t null features.v");
    top.connect_all();
    std::fs::write("top.v", generate_verilog(&top)).unwrap();
    run("sed 's/net_top network/top network/' ../integration/net_bench.v > bench.v && iverilog -o bench bench.v top.v");
    run("cd ../rtl && vvp -n ../rust_hdl/bench | grep 'PASS: 4 frames'");
}
