data "proxmox_hardware_mapping_pci" "gpu" {
  name = "gpu"
}
