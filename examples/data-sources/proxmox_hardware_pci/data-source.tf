data "proxmox_hardware_pci" "this" {
  node_name = "pve1"
  filters   = { class = "03" }
}

output "graphics_cards" {
  value = data.proxmox_hardware_pci.this.devices[*].id
}
