//! Turns an engine's reading into a record, and adds it to the visits that it belongs to.

use super::ids::RecordWriter;
use super::pending::{ChosenNode, Pending, Share, Subject};
use crate::catalog::is_patched_in;
use crate::regions::RegionStack;
use nvcd_records::{Doubt, Launch, Node, Part, Plan, Quality, Reading, Record, Segment, Stratum};

pub struct RecordedPlan {
    /// Its place among all of the process's plans, by which a visit's totals know it.
    pub index: usize,
    pub plan: Plan,
}

pub fn record(writer: &mut RecordWriter, plan: &RecordedPlan, pending: &Pending, reading: Reading) {
    let reading = completed(&plan.plan, pending, reading);
    add_to_visits(plan, pending, &reading);

    let kernel = pending.subject.kernel().map(|kernel| writer.kernel(kernel));
    let part = |share: &Share| Part {
        region: writer.region(share.stack.region),
        launches: share.launches,
        adopted: share.adopted,
    };
    let parts: Vec<Part> = pending.shares.iter().map(part).collect();
    let (n, plan) = (pending.n, plan.plan.id);
    let record = match pending.subject {
        Subject::Launch { kernel, shape, context, stream } => {
            let (kernel, region, adopted) = (kernel.id, parts[0].region, parts[0].adopted > 0);
            Record::Launch(Launch {
                n,
                plan,
                kernel,
                region,
                shape,
                context,
                stream,
                adopted,
                nodes: pending.nodes,
                reading,
            })
        }
        Subject::Segment { .. } => Record::Segment(Segment { n, plan, kernel, parts, reading }),
    };
    let stacks: Vec<&RegionStack> = pending.shares.iter().map(|share| &*share.stack).collect();
    writer.write_reading(&record, &stacks);
}

pub fn record_node(
    writer: &mut RecordWriter,
    plan: &Plan,
    replay: &Pending,
    node: &ChosenNode,
    mut reading: Reading,
) {
    let Subject::Launch { kernel: graph, context, stream, .. } = replay.subject else { return };
    if reading.values.len() < plan.groups[reading.group].len() {
        reading.values.push(Some(node.shape.blocks()));
    }
    let launch = Launch {
        n: replay.n,
        plan: plan.id,
        kernel: writer.kernel(node.kernel),
        region: writer.region(node.stack.region),
        shape: node.shape,
        context,
        stream,
        adopted: node.stack.is_adopted,
        nodes: None,
        reading,
    };
    let graph = writer.kernel(graph);
    writer.write(&Record::Node(Node { graph, index: node.index, launch }));
}

/// Adds what only the launches can tell: doubts about them, and the grid's size.
fn completed(plan: &Plan, pending: &Pending, mut reading: Reading) -> Reading {
    reading.doubts.extend(pending.doubt.clone());
    let (group, counted) = (&plan.groups[reading.group], reading.values.len());
    if pending.has_graph {
        for position in (0..counted).filter(|&at| is_patched_in(&plan.counters[group[at]].name)) {
            reading.values[position] = None;
            let reason = "CUPTI cannot count `sass` counters in a graph";
            reading.add_doubt(position, Doubt::new(Quality::Missing, reason));
        }
    }
    if counted < group.len() {
        let is_one_kernel = pending.subject.kernel().is_some_and(|kernel| !kernel.is_graph);
        if !is_one_kernel {
            let reason = "only a single kernel's launch has a grid";
            reading.add_doubt(counted, Doubt::new(Quality::Missing, reason));
        }
        reading.values.push(is_one_kernel.then(|| pending.subject.shape().blocks()));
    }
    reading
}

/// A visit that holds several shares of the reading takes it once.
fn add_to_visits(plan: &RecordedPlan, pending: &Pending, reading: &Reading) {
    let (kernel, shape) = (pending.subject.kernel().map(|it| it.id), pending.subject.shape());
    for (at, share) in pending.shares.iter().enumerate() {
        for visit in &share.stack.visits {
            let is_within = |other: &&Share| other.stack.is_within(visit);
            if let Some(results) = &visit.results
                && !pending.shares[..at].iter().any(|earlier| is_within(&earlier))
            {
                let launches = pending.shares.iter().filter(is_within).map(|it| it.launches).sum();
                let stratum = Stratum::new(plan.index, kernel, share.stack.region.id, shape);
                results.lock().totals.add(stratum, &plan.plan, 0, launches, reading);
            }
        }
    }
}
