data "proxmox_backups" "db" {
  node_name    = "pve1"
  datastore_id = "local"
  vm_id        = 120
}

output "count" {
  value = length(data.proxmox_backups.db.backups)
}
