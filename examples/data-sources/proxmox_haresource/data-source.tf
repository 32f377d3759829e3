data "proxmox_haresource" "database" {
  resource_id = "vm:100"
}
