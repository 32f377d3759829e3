data "proxmox_datastores" "for_disks" {
  node_name = "pve1"
  filters   = { content_types = ["images"] }
}

output "storages" {
  value = data.proxmox_datastores.for_disks.datastores[*].id
}
