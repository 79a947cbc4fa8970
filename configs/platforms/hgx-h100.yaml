# Eight H100s behind NVSwitches that can aggregate, with a NIC for each. The figures are typical of
# such servers and were not checked against a data sheet, so all are marked as assumed.
name: hgx-h100
cpus:
  count: {assumed: 2}
  topology: {assumed: full-mesh}
  memory: {assumed: 1TB}
  memory_bandwidth: {assumed: 300GB/s}
  power: {assumed: 350W}
  idle_power: {assumed: 100W}
  links: {assumed: 4}
  link_bandwidth: {assumed: 32GB/s}
accelerators:
  count: {assumed: 8}
  topology: {assumed: aggregating-switch}
module:
  memory: {assumed: 80GB}
  memory_bandwidth: {assumed: 3.35TB/s}
  flops: {assumed: 990TFLOPS}
  power: {assumed: 700W}
  links: {assumed: 18}
  link_bandwidth: {assumed: 25GB/s}
pcie:
  switches: {assumed: 8}
  cpus_each: {assumed: 1}
  accelerators_each: {assumed: 1}
  linked: {assumed: false}
  bandwidth: {assumed: 63GB/s}
nics:
  count: {assumed: 8}
  attached_to: {assumed: pcie}
  bandwidth: {assumed: 400Gbit}
  latency: {assumed: 2us}
latency: {assumed: 0.5us}
