data "proxmox_apt_repository" "this" {
  node      = "pve1"
  file_path = "/etc/apt/sources.list.d/pve-enterprise.sources"
  index     = 0
}

output "enabled" {
  value = data.proxmox_apt_repository.this.enabled
}
