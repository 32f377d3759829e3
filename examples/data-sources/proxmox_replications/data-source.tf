data "proxmox_replications" "all" {}

output "replicated_guests" {
  value = data.proxmox_replications.all.replications[*].guest
}
