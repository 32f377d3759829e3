resource "proxmox_apt_repository" "enterprise" {
  node      = "pve1"
  file_path = "/etc/apt/sources.list.d/pve-enterprise.sources"
  index     = 0
  enabled   = false
}
