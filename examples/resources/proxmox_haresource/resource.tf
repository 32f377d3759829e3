resource "proxmox_haresource" "database" {
  resource_id  = "vm:100"
  max_relocate = 2
}
