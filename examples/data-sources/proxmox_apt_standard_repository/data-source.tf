data "proxmox_apt_standard_repository" "this" {
  node   = "pve1"
  handle = "no-subscription"
}

output "status" {
  value = data.proxmox_apt_standard_repository.this.status
}
