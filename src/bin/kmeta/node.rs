//! `kmeta node`.

use std::io::Write;

use kmeta::zookeeper::{ControlNode, ControlNodeBuilder};

use crate::args::RunNode;
use crate::failure::Failure;
use crate::interrupt::Interrupt;
use crate::values::setting;

pub fn run(args: RunNode, out: &mut impl Write) -> Result<(), Failure> {
    let mut builder =
        ControlNode::builder(args.zookeeper).listen(args.listen).session_timeout(args.session_timeout);
    builder = args.id.into_iter().fold(builder, ControlNodeBuilder::id);
    builder = args.advertise.into_iter().fold(builder, ControlNodeBuilder::advertised_host);
    builder = args.rack.into_iter().fold(builder, ControlNodeBuilder::rack);
    for text in &args.settings {
        let (key, value) = setting(text)?;
        builder = builder.set(key.trim(), value);
    }

    let node = builder.start()?;
    let interrupt = Interrupt::catch()?;
    writeln!(out, "broker.id={}\nbootstrap.servers={}", node.node().id(), node.node().address())?;
    out.flush()?;
    interrupt.wait();
    Ok(())
}
