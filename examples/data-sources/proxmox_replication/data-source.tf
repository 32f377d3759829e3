data "proxmox_replication" "db" {
  id = "120-0"
}

output "target" {
  value = data.proxmox_replication.db.target
}
