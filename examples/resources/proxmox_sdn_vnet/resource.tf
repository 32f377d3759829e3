resource "proxmox_sdn_vnet" "web" {
  id    = "web"
  zone  = "lab"
  alias = "Web servers"
}
