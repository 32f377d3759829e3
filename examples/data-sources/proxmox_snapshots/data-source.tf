data "proxmox_snapshots" "db" {
  vm_id = 120
}

output "names" {
  value = data.proxmox_snapshots.db.snapshots[*].name
}
