//! The same requests to Outfitter and to a CRD with its schema in a real kube-apiserver.

mod mask;
mod policies;
mod random;
mod twins;

use self::{random::Generator, twins::Twins};

/// Set `OUTFITTER_SEEDS` to a larger number for a longer search.
const SEEDS: u64 = 20;
const STEPS: usize = 40;

#[test]
fn written_requests_get_the_answers_of_a_crd() {
    let scripts = [include_str!("writes.txt"), include_str!("apply.txt"), include_str!("reads.txt")].join("\n");
    let mut differences = Vec::new();
    for paragraph in scripts.split("\n\n") {
        let mut twins = Twins::new("ClusterAddon");
        let steps = paragraph.lines().filter(|line| !line.starts_with('#'));
        let found: Vec<_> = steps.filter_map(|step| twins.step(step).err()).collect();
        differences.extend(if found.is_empty() { Vec::from_iter(twins.compare_events().err()) } else { found });
    }
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
}

#[test]
fn random_sequences_get_the_answers_of_a_crd() {
    let seeds = std::env::var("OUTFITTER_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let run = |seed| {
        let kind = if seed % 2 == 0 { "ClusterAddon" } else { "ManagedService" };
        let (mut twins, mut generator) = (Twins::new(kind), Generator::new(seed, kind));
        for _ in 0..STEPS {
            twins.step(&generator.step(twins.live()))?;
        }
        twins.compare_events()
    };
    let failure = |seed| run(seed).err().map(|difference| format!("seed {seed}: {difference}"));
    let differences: Vec<_> = (0..seeds).filter_map(failure).take(6).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
}
