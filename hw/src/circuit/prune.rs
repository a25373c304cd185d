//! Finishes a module: gives memories the registers that follow them, drops the nets that nothing reads, and orders the rest.

use super::{Contents, Definition, Memory, Module, NetId, Op};

impl Memory {
    fn operands_mut(&mut self) -> Vec<&mut NetId> {
        let mut nets: Vec<_> = std::iter::once(&mut self.address).chain(&mut self.enable).collect();
        if let Contents::Ram { address, enable, data } = &mut self.contents {
            nets.extend([address, enable].into_iter().chain(data));
        }
        nets
    }
}

impl Module {
    fn roots_mut(&mut self) -> impl Iterator<Item = &mut NetId> {
        let ports = self.inputs.iter_mut().chain(&mut self.outputs).flat_map(|port| &mut port.fields);
        let instances = self.instances.iter_mut().flat_map(|instance| instance.inputs.iter_mut().flatten());
        ports.chain(instances).chain(self.watches.iter_mut().map(|(_, net)| net))
    }

    /// Where all that reads a memory is a register with the same enable, that becomes the memory's output register.
    fn absorb_output_registers(&mut self) {
        let read = |nets: &[Definition], net: NetId| {
            if let Op::Read { memory, .. } = nets[net].op { Some(memory) } else { None }
        };
        let mut absorbs: Vec<_> = self.memories.iter().map(|memory| !memory.output_register).collect();
        let mut others: Vec<NetId> = self.roots_mut().map(|net| *net).collect();
        others.extend(self.memories.iter_mut().flat_map(Memory::operands_mut).map(|net| *net));
        let mut registers = Vec::new();
        for (net, definition) in self.nets.iter().enumerate() {
            match definition.op {
                Op::Register { next, enable, reset: None }
                    if let Some(memory) = read(&self.nets, next).filter(|&it| self.memories[it].enable == enable) =>
                {
                    registers.push((net, next, memory));
                }
                ref op => others.extend(op.operands().filter(|&net| read(&self.nets, net).is_some())),
            }
        }
        others.into_iter().filter_map(|net| read(&self.nets, net)).for_each(|memory| absorbs[memory] = false);
        for (register, word, memory) in registers.into_iter().filter(|&(.., memory)| absorbs[memory]) {
            (self.nets[register].op, self.memories[memory].output_register) = (Op::Copy(word), true);
            self.nets[register].name.clear();
        }
    }

    pub(crate) fn finished(mut self) -> Self {
        if !self.memories.is_empty() {
            self.absorb_output_registers();
        }
        let mut live = vec![false; self.nets.len()];
        let mut memory_places = vec![None; self.memories.len()];
        let mut memories = 0..;
        let mut pending: Vec<NetId> = self.roots_mut().map(|net| *net).collect();
        while let Some(net) = pending.pop() {
            if std::mem::replace(&mut live[net], true) {
                continue;
            }
            self.nets[net].op.operands_mut(|operand| pending.push(*operand));
            if let Op::Read { memory, .. } = self.nets[net].op
                && memory_places[memory].is_none()
            {
                memory_places[memory] = memories.next();
                pending.extend(self.memories[memory].operands_mut().into_iter().map(|net| *net));
            }
        }

        let (mut places, mut order) = (vec![None; live.len()], Vec::new());
        (0..live.len()).filter(|&net| live[net]).for_each(|net| self.place(net, &mut places, &mut order));
        let renumber = |net: &mut NetId| *net = places[*net].expect("a net that is read is live");
        self.roots_mut().for_each(renumber);
        let mut nets: Vec<_> = self.nets.into_iter().map(Some).collect();
        self.nets = order.into_iter().filter_map(|net| nets[net].take()).collect();
        for net in &mut self.nets {
            net.op.operands_mut(renumber);
            if let Op::Read { memory, .. } = &mut net.op {
                *memory = memory_places[*memory].expect("a memory that is read is live");
            }
        }
        let mut kept: Vec<_> = memory_places.into_iter().zip(self.memories).filter(|(at, _)| at.is_some()).collect();
        kept.sort_by_key(|(at, _)| *at);
        self.memories = kept.into_iter().map(|(_, memory)| memory).collect();
        self.memories.iter_mut().flat_map(Memory::operands_mut).for_each(renumber);
        self
    }

    fn place(&self, net: NetId, places: &mut [Option<NetId>], order: &mut Vec<NetId>) {
        if places[net].is_some() {
            return;
        }
        if !matches!(self.nets[net].op, Op::Register { .. }) {
            self.nets[net].op.clone().operands_mut(|&mut operand| self.place(operand, places, order));
        }
        places[net] = Some(order.len());
        order.push(net);
    }
}
