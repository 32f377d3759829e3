resource "proxmox_hardware_mapping_pci" "gpu" {
  name = "gpu"
  map = [{
    node         = "pve1"
    id           = "8086:5916"
    subsystem_id = "8086:2068"
    path         = "0000:00:02.0"
    iommu_group  = 0
  }]
}
